//! Headless Chromium with one tab, driven through its DevTools protocol over a pipe.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);

/// It reaches only `127.0.0.1`. Its methods panic on any failure, since only tests call them.
#[derive(Debug)]
pub struct Browser {
    process: Child,
    profile: PathBuf,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    /// Starts `chromium`, or the program that `CHROMIUM` names, and opens `url`.
    ///
    /// # Errors
    /// If it cannot be started.
    pub fn open(url: &str) -> io::Result<Self> {
        let profile = env::temp_dir().join(crate::unique_name("chromium"));
        fs::create_dir(&profile)?;
        // The protocol comes in on descriptor 3, and goes out on 4.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >/dev/null"#, "sh"]);
        command.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-sync"]);
        command.args(["--disable-background-networking", "--disable-component-update"]);
        command.args(["--disable-quic", "--hide-scrollbars", "--remote-debugging-pipe"]);
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", profile.display()));
        // Chromium does not start as root with its sandbox on.
        command.args((profile.metadata()?.uid() == 0).then_some("--no-sandbox"));
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (output, (sender, messages)) = (process.stdout.take().expect("piped"), mpsc::channel());
        thread::spawn(move || {
            let messages = BufReader::new(output).split(0).map_while(Result::ok);
            messages
                .filter_map(|it| serde_json::from_slice(&it).ok())
                .try_for_each(|it| sender.send(it))
        });

        let mut browser = Self { process, profile, messages, session: None, calls: 0 };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.look(1200, false);
        browser.call("Page.navigate", json!({"url": url}));
        Ok(browser)
    }

    /// Panics too if the page's script has failed, or its security policy has refused something.
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        self.session.iter().for_each(|session| call["sessionId"] = session.clone());
        let input = self.process.stdin.as_mut().expect("piped");
        let gone = "Chromium does not answer; is it on the PATH, or named by CHROMIUM?";
        input.write_all(format!("{call}\0").as_bytes()).expect(gone);
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).expect(gone);
            let has_failed = message["method"] == "Runtime.exceptionThrown"
                || message["params"]["entry"]["source"] == "security"
                || message.get("error").or(message["result"].get("exceptionDetails")).is_some();
            assert!(!has_failed, "during {call}: {message}");
            if message["id"] == self.calls {
                return message["result"].take();
            }
        }
    }

    /// The value of a JavaScript expression in the page, once that has settled if it is a promise.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// Waits until the title and the visible text have all of `parts`, and returns them. Any run of
    /// white space reads as one space.
    #[track_caller]
    pub fn wait_for(&mut self, parts: &[&str]) -> String {
        let began = Instant::now();
        loop {
            let text = self.evaluate("`${document.title} ${document.body?.innerText}`");
            let text = Vec::from_iter(text.as_str().unwrap_or("").split_whitespace()).join(" ");
            if parts.iter().all(|part| text.contains(part)) {
                return text;
            }
            assert!(began.elapsed() < PATIENCE, "{parts:?} never came: {text}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Gives the window this width in pixels and this colour scheme, and lets the page answer.
    pub fn look(&mut self, width: u32, is_dark: bool) {
        let size = json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
        let value = if is_dark { "dark" } else { "light" };
        let features = json!([{"name": "prefers-color-scheme", "value": value}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
    }

    /// Saves a picture of the whole page as PNG.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn screenshot(&mut self, path: &Path) -> io::Result<()> {
        let size =
            "({x: 0, y: 0, width: innerWidth, height: document.body.offsetHeight, scale: 1})";
        let params = json!({"captureBeyondViewport": true, "clip": self.evaluate(size)});
        let picture = self.call("Page.captureScreenshot", params);
        let png = BASE64_STANDARD.decode(picture["data"].as_str().unwrap_or(""));
        fs::write(path, png.map_err(|error| io::Error::other(error.to_string()))?)
    }
}

/// Chromium closes when its pipe does, which waiting for it brings about.
impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.process.wait();
        let _ = fs::remove_dir_all(&self.profile);
    }
}
