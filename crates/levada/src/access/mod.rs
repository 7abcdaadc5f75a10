//! `levada users` and `levada tokens`.

mod book;

use crate::args::{HomeArg, ProfileArgs, TokenAction, TokensArgs, UserAction, UsersArgs};
use crate::exit::invalid;
use crate::output::{self, Paint};
use crate::text;
use anyhow::{Result, ensure};
use book::Book;
use levada_journal::User;
use levada_model::value_text;
use levada_web::accounts::{NewToken, Profile, TokenInfo};
use serde_json::json;
use std::io::IsTerminal;

pub fn users(UsersArgs { action, json }: &UsersArgs, home: &HomeArg) -> Result<()> {
    let book = Book::open(home)?;
    let users = match action {
        None => book.users()?,
        Some(UserAction::Add(args)) => vec![book.add_user(&args.name, profile(args)?)?],
        Some(UserAction::Set(args)) => vec![book.change_user(&args.name, profile(args)?)?],
        Some(UserAction::Remove { name }) => return book.remove_user(name),
        Some(UserAction::Link { name }) => {
            let link = book.link(&name.clone().map_or_else(|| book.own_name(), Ok)?)?;
            return match json {
                true => output::print_json(&json!({"link": link})),
                false => output::print(&format!("{}\n", text::line(&link))),
            };
        }
    };
    if *json {
        return output::print_json(&if action.is_some() { json!(users[0]) } else { json!(users) });
    }
    let row = |User { name, roles, rights, has_password }| {
        let rights = rights.iter().map(|right| value_text(&json!(right)).into_owned());
        let password = if has_password { "yes" } else { "no" };
        [name, Vec::from_iter(roles).join(","), Vec::from_iter(rights).join(","), password.into()]
    };
    print_table(["user", "roles", "rights", "password"], users.into_iter().map(row))
}

pub fn tokens(TokensArgs { action, json }: &TokensArgs, home: &HomeArg) -> Result<()> {
    let book = Book::open(home)?;
    match action {
        None if *json => output::print_json(&json!(book.tokens()?)),
        None => {
            let row = |TokenInfo { id, user, kind, label, created, expires }| {
                let kind = value_text(&json!(kind)).into_owned();
                [id, user, kind, created, expires.unwrap_or("never".into()), label]
            };
            let headings = ["id", "user", "kind", "created", "expires", "label"];
            print_table(headings, book.tokens()?.into_iter().map(row))
        }
        Some(TokenAction::Add { user, label, expires }) => {
            let seconds = expires.map(|lifetime| lifetime.as_secs());
            let issued =
                book.issue(NewToken { user: user.clone(), label: label.clone(), seconds })?;
            let (id, user) = (text::line(&issued.info.id), text::line(&issued.info.user));
            output::tell(&format!("token {id} of {user}; it is not shown again\n"));
            match json {
                true => output::print_json(&json!(issued)),
                false => output::print(&format!("{}\n", text::line(&issued.token))),
            }
        }
        Some(TokenAction::Revoke { id }) => book.revoke(id),
    }
}

fn print_table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let rows = rows.map(|row| row.iter().map(|cell| text::line(cell).into_owned()).collect());
    output::print(&output::table(&headings, rows.collect(), Paint::stdout()))
}

fn profile(args: &ProfileArgs) -> Result<Profile> {
    Ok(Profile {
        roles: args.roles.clone().map(FromIterator::from_iter),
        rights: args.rights.clone().map(FromIterator::from_iter),
        password: args.password.then(read_password).transpose()?,
    })
}

fn read_password() -> Result<String> {
    ensure!(
        !HomeArg::is_served(),
        invalid("a password is not sent by way of a join file; give --server the web address")
    );
    if std::io::stdin().is_terminal() {
        let password = rpassword::prompt_password("password: ")?;
        ensure!(password == rpassword::prompt_password("again: ")?, invalid("the two differ"));
        return Ok(password);
    }
    let line = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(line.trim_start_matches('\u{feff}').to_owned())
}
