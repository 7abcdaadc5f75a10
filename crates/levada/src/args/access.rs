//! The options for users and tokens.

use clap::{Args, Subcommand};
use levada_journal::Right;
use std::time::Duration;

#[derive(Args)]
pub struct UsersArgs {
    #[command(subcommand)]
    pub action: Option<UserAction>,
    /// Report as JSON on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum UserAction {
    /// Add a user; with no right, they see only their tasks and those tasks' runs
    Add(ProfileArgs),
    /// Replace a user's roles, rights or password
    Set(ProfileArgs),
    /// Remove a user, with their tokens
    Remove { name: String },
    /// Print a link that signs a user in, once and within a day
    Link {
        /// [default: you]
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct ProfileArgs {
    pub name: String,
    /// The roles whose tasks they get; with no value, none
    #[arg(long = "role", value_name = "ROLE", num_args = 0..=1, value_delimiter = ',')]
    pub roles: Option<Vec<String>>,
    /// Any of read, signal, start and admin; with no value, none
    #[arg(long = "right", value_name = "RIGHT", num_args = 0..=1, value_delimiter = ',')]
    #[arg(value_parser = right)]
    pub rights: Option<Vec<Right>>,
    /// Ask for a password, or read it from standard input
    #[arg(long)]
    pub password: bool,
}

#[derive(Args)]
pub struct TokensArgs {
    #[command(subcommand)]
    pub action: Option<TokenAction>,
    /// Report as JSON on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum TokenAction {
    /// Print a new token, for LEVADA_TOKEN or the API
    Add {
        /// [default: you]
        user: Option<String>,
        /// What it is for
        #[arg(long, default_value = "", hide_default_value = true)]
        label: String,
        /// How long it lasts [default: until it is revoked]
        #[arg(long, value_name = "DURATION", value_parser = levada_lang::parse_duration)]
        expires: Option<Duration>,
    },
    /// Revoke a token, a session or a link
    Revoke { id: String },
}

fn right(word: &str) -> Result<Right, &'static str> {
    serde_json::from_value(word.trim().to_lowercase().into())
        .map_err(|_| "the rights are read, signal, start and admin")
}
