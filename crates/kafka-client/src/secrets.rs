//! Keeps the values of secret settings out of text that came from librdkafka or a broker.

use std::cmp::Reverse;

/// What is shown in place of a secret.
pub const HIDDEN: &str = "[hidden]";

/// A setting is secret if its name holds one of these. This covers all that librdkafka marks
/// sensitive, apart from file names, which errors need.
const SECRET_NAMES: &[&str] = &[
    "password",
    "passphrase",
    "secret",
    "username",
    "user.info",
    "jaas",
    ".pem",
    "oauthbearer.config",
];

/// The values of the secret settings of one client.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Picks them from all the settings, by their names.
    pub fn among<'a>(settings: impl Iterator<Item = (&'a String, &'a String)>) -> Self {
        let is_secret = |key: &str| SECRET_NAMES.iter().any(|name| key.contains(name));
        let mut secrets = Vec::new();
        for (key, value) in settings.filter(|(key, _)| is_secret(key)) {
            secrets.push(value.clone());
            // These are parsed, and a parser's error quotes the piece that it stopped at.
            if key.ends_with(".config") {
                let pieces = value.split([' ', '=', '"', ',']).filter(|piece| piece.len() > 3);
                secrets.extend(pieces.map(str::to_owned));
            }
        }
        secrets.retain(|secret| !secret.is_empty());
        // Longest first, or hiding a user name would leave the rest of a password that holds it.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    /// The text without them.
    pub fn hide(&self, text: &str) -> String {
        let mut shown = String::with_capacity(text.len());
        let mut hidden_until = 0;
        for (at, character) in text.char_indices() {
            let is_hidden = at < hidden_until;
            match self.0.iter().find(|secret| text[at..].starts_with(*secret)) {
                Some(secret) => {
                    shown.push_str(if is_hidden { "" } else { HIDDEN });
                    hidden_until = hidden_until.max(at + secret.len());
                }
                None if is_hidden => {}
                None => shown.push(character),
            }
        }
        shown
    }
}

#[cfg(test)]
mod kafka_tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn secrets(settings: &[(&str, &str)]) -> Secrets {
        let settings = settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
        Secrets::among(settings.collect::<BTreeMap<_, _>>().iter())
    }

    #[test]
    fn only_secret_values_are_hidden() {
        let secrets = secrets(&[
            ("client.id", "orders"),
            ("sasl.username", "ada"),
            ("sasl.password", "ada-1815"),
            ("sasl.oauthbearer.config", "principal=lovelace"),
        ]);
        assert_eq!(
            secrets.hide("orders: ada gave ada-1815, not lovelace"),
            "orders: [hidden] gave [hidden], not [hidden]"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        /// The model marks every character that some occurrence of a secret covers.
        #[test]
        fn overlapping_secrets_are_hidden_whole(
            user in "[xyé]{1,3}", password in "[xyé]{1,5}", text in "[xyé ]{0,30}",
        ) {
            let is_covered = |at: usize| [&user, &password].iter().any(|secret| {
                let starts = at.saturating_sub(secret.len() - 1)..=at;
                starts.filter_map(|start| text.get(start..)).any(|rest| rest.starts_with(*secret))
            });
            let left: String = text.char_indices().filter(|(at, _)| !is_covered(*at)).map(|c| c.1).collect();
            let secrets = secrets(&[("sasl.username", &user), ("sasl.password", &password)]);
            prop_assert_eq!(secrets.hide(&text).replace(HIDDEN, ""), left);
        }
    }
}
