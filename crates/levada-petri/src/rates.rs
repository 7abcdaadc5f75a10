//! Rates from a JSON object that maps transitions to numbers.

use crate::net::check_rate;
use crate::{Mistake, Net};
use serde_json::Value;

impl Net {
    /// Returns the transitions that were named. The others keep their rates.
    pub fn set_rates(&mut self, json: &str) -> Result<Vec<usize>, Mistake> {
        let json = json.trim_start_matches('\u{feff}');
        let value = serde_json::from_str(json).map_err(|error| {
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            let message = format!("this is not JSON: {cause}");
            Mistake::at_position(json, error.line(), error.column(), message)
        })?;
        let Value::Object(rates) = value else {
            return Err(Mistake::at(json, 0..1, r#"expected an object, like {"ok": 0.5}"#));
        };
        let mut named = Vec::new();
        for (name, rate) in rates {
            let here = |message: String| match json.find(&format!("\"{name}\"")) {
                Some(at) => Mistake::at(json, at..at + name.len() + 2, message),
                None => Mistake::new(message),
            };
            let at = self.transition_named(&name).map_err(|mistake| here(mistake.message))?;
            let checked = check_rate(rate.as_f64().unwrap_or(f64::NAN));
            named.push((
                at,
                checked.map_err(|why| here(format!("`{name}` has {rate}, but {why}")))?,
            ));
        }
        named.iter().for_each(|&(at, rate)| self.transitions[at].rate = rate);
        Ok(named.into_iter().map(|(at, _)| at).collect())
    }
}
