//! Headless Chromium at 1280x720, driven with real mouse and key events through its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::Sandbox;

/// Chromium reads commands from descriptor 3, and answers on 4.
const START: &str = r#"[ "$(id -u)" != 0 ] || as_root=--no-sandbox
    exec chromium --headless $as_root --disable-gpu --disable-quic --no-first-run --disable-sync \
      --disable-background-networking --disable-component-update --user-data-dir="$0" \
      --remote-debugging-pipe 3<&0 4>&1 >/dev/null 2>&1"#;

pub struct Browser {
    chromium: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    commands: u64,
    page: String,
}

impl Browser {
    /// Opens the sandbox's report.html.
    pub fn open(sandbox: &Sandbox) -> Self {
        let mut chromium = Command::new("bash")
            .args(["-c", START])
            .arg(sandbox.path("chromium"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut browser = Self {
            answers: BufReader::new(chromium.stdout.take().unwrap()),
            chromium,
            session: Value::Null,
            commands: 0,
            page: format!("file://{}", sandbox.path("report.html").display()),
        };
        let target = browser.send("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = browser.send("Target.attachToTarget", attach)["sessionId"].take();
        let size = json!({"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": false});
        browser.send("Emulation.setDeviceMetricsOverride", size);
        browser.send("Page.enable", json!({}));
        browser.send("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        browser.send("Runtime.enable", json!({}));
        browser.load("");
        browser
    }

    /// Loads the page anew, as a link to `fragment` would.
    pub fn load(&mut self, fragment: &str) {
        for url in ["about:blank".into(), format!("{}#{fragment}", self.page)] {
            self.navigate(&url);
        }
    }

    /// Waits for the load of this very document, since that of the tab's first may come late.
    fn navigate(&mut self, url: &str) {
        let id = self.post("Page.navigate", json!({"url": url}));
        let (mut wanted, mut loaded) = (Value::Null, Vec::new());
        while !loaded.contains(&wanted) {
            let mut message = self.receive();
            if message["id"] == id {
                wanted = message["result"]["loaderId"].take();
                assert!(wanted.is_string(), "{url}: {message}");
            } else if message["method"] == "Page.lifecycleEvent"
                && message["params"]["name"] == "load"
            {
                loaded.push(message["params"]["loaderId"].take());
            }
        }
    }

    /// The value of a JavaScript expression, in which `all(SELECTOR)` and `one(SELECTOR)` find elements.
    pub fn eval(&mut self, expression: &str) -> Value {
        let expression = format!(
            "{{ const all = (it) => [...document.querySelectorAll(it)], one = (it) => all(it)[0]; {expression} }}"
        );
        let question =
            json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.send("Runtime.evaluate", question);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!("all({selector:?}).map((it) => it.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    /// The text of all that `selector` finds, with `|` between.
    pub fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("|")
    }

    /// Whether the first match of `selector` is on the screen, and is not covered.
    pub fn shows(&mut self, selector: &str) -> bool {
        self.eval(&format!(
            "const item = one({selector:?}), box = item.getBoundingClientRect();
            item.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))"
        )) == true
    }

    /// Clicks the first match of `selector` that holds `text`.
    pub fn click(&mut self, selector: &str, text: &str) {
        let place = self.eval(&format!(
            "const item = all({selector:?}).find((it) => it.textContent.includes({text:?}));
            item.scrollIntoView({{block: 'center'}});
            const box = item.getBoundingClientRect();
            [box.x + box.width / 2, box.y + box.height / 2]"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1});
            self.send("Input.dispatchMouseEvent", event);
        }
    }

    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, ""),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.send("Input.dispatchKeyEvent", event);
        }
    }

    /// Types `query` over what the filter holds.
    pub fn filter(&mut self, query: &str) {
        self.eval("one('#filter').focus(); one('#filter').select()");
        self.send("Input.insertText", json!({"text": query}));
    }

    pub fn back(&mut self) {
        self.eval("new Promise((done) => { addEventListener('hashchange', () => done()); history.back(); })");
    }

    pub fn prefer_colours(&mut self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.send("Emulation.setEmulatedMedia", features);
    }

    fn send(&mut self, method: &str, parameters: Value) -> Value {
        let id = self.post(method, parameters);
        let mut answer = self.receive();
        while answer["id"] != id {
            answer = self.receive();
        }
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    fn post(&mut self, method: &str, parameters: Value) -> u64 {
        self.commands += 1;
        let mut command = json!({"id": self.commands, "method": method, "params": parameters});
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        let pipe = self.chromium.stdin.as_mut().unwrap();
        pipe.write_all(format!("{command}\0").as_bytes()).unwrap();
        self.commands
    }

    /// An exception in the page's own script fails the test.
    fn receive(&mut self) -> Value {
        let mut bytes = Vec::new();
        self.answers.read_until(0, &mut bytes).unwrap();
        assert_eq!(bytes.pop(), Some(0), "Chromium ended");
        let message: Value = serde_json::from_slice(&bytes).unwrap();
        assert_ne!(message["method"], "Runtime.exceptionThrown", "{message}");
        message
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends when its pipe closes.
        _ = self.chromium.wait();
    }
}
