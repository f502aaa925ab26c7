//! The page, as one document. It holds no data: its script fetches that, and shows it as text.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

/// Browsers hash inline text with its line ends made `\n`, which a checkout may have changed.
static STYLE: LazyLock<String> = LazyLock::new(|| include_str!("page.css").replace('\r', ""));
static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    [
        include_str!("format.js"),
        include_str!("rates.js"),
        include_str!("charts.js"),
        include_str!("graph.js"),
        include_str!("tables.js"),
        include_str!("page.js"),
    ]
    .concat()
    .replace('\r', "")
});

pub(crate) static HTML: LazyLock<String> = LazyLock::new(|| {
    include_str!("page.html").replace("/* style */", &STYLE).replace("/* script */", &SCRIPT)
});

/// Only this script and this style may run, and the script cannot turn text into markup.
pub(crate) static POLICY: LazyLock<String> = LazyLock::new(|| {
    let hash = |text: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; script-src {}; style-src {}; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
        hash(&SCRIPT),
        hash(&STYLE),
    )
});
