//! The options of `levada history` and `levada set`.

use super::{Format, RunChoice, assignment};
use clap::Args;
use levada_model::history::Ring;
use std::ffi::OsString;

/// The parser takes `-2.5e-05` and `-.5` for options, so those of `history --add` are written out.
pub fn with_plain_numbers(words: impl Iterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    let (mut is_history, mut is_adding) = (false, false);
    words.map(move |word| {
        let negative = word.to_str().filter(|text| is_adding && text.starts_with('-'));
        if let Some(number) = negative.and_then(|text| text.parse::<f64>().ok()) {
            return number.to_string().into();
        }
        is_history |= word == "history";
        is_adding = is_history && (word == "--add" || (is_adding && negative.is_none()));
        word
    })
}

#[derive(Args)]
pub struct HistoryArgs {
    /// An element such as workers/uptime, or a branch such as machines [default: all]
    pub element: Option<String>,
    /// Go on, and print each element whenever it changes
    #[arg(long, conflicts_with_all = ["add", "forget"])]
    pub watch: bool,
    /// Append these values, making the element if it is new
    #[arg(long, value_name = "VALUE", num_args = 1.., requires = "element")]
    #[arg(allow_negative_numbers = true)]
    pub add: Vec<String>,
    /// For an element named uptime: no failure ended what is added
    #[arg(long, requires = "add")]
    pub censored: bool,
    /// How many values a new element keeps [default: 256; 1024 of up-time]
    #[arg(long, value_name = "N", requires = "add")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=Ring::LARGEST_SIZE as i64))]
    pub size: Option<u16>,
    /// Remove the element or branch
    #[arg(long, requires = "element", conflicts_with = "add")]
    pub forget: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct SetArgs {
    pub step: String,
    /// period=DURATION or period=auto; keep=all, keep=needed or keep=auto
    #[arg(required = true, value_name = "NAME=VALUE", value_parser = assignment)]
    pub changes: Vec<(String, String)>,
    #[command(flatten)]
    pub run: RunChoice,
    #[command(flatten)]
    pub format: Format,
}
