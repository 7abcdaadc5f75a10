//! The web server of `levada serve`.

use super::log;
use crate::args::WebArgs;
use anyhow::Result;
use levada_cluster::Nudge;
use levada_engine::Home;
use levada_web::{Error, Hooks, Place, accounts};

/// What starts it, once the server holds its home.
pub fn starter(args: &WebArgs, home: Home) -> impl Fn(Nudge) -> Result<()> + use<> {
    let place = Place {
        listen: args.web.clone(),
        url: args.web_url.clone(),
        certificate: args.web_certificate.clone().zip(args.web_key.clone()),
        is_plain: args.web_plain,
    };
    move |nudge| {
        if place.listen == "off" {
            return Ok(());
        }
        let address = levada_web::start(home.clone(), &place, Hooks { nudge, log: Box::new(log) })?;
        if let Some(file) = &address.certificate {
            log(&format!("the web page's certificate is self-signed: {}", file.display()));
        }
        let journal = home.journal_to_write()?;
        let owner = accounts::owner(&journal).map_err(Error::into_anyhow)?;
        let link = accounts::link(&journal, &address.url, &owner).map_err(Error::into_anyhow)?;
        log(&format!("open the web page as {owner}, with a link that works once: {link}"));
        Ok(())
    }
}
