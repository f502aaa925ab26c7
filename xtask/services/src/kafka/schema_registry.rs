//! A stand-in for a schema registry, in memory and in this process.
//!
//! It speaks as much of the HTTP interface as holdpoint and Confluent's Python client use. It checks
//! no schema, and knows no rules of compatibility.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

/// How the registry treats requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Behaviour {
    /// It answers.
    #[default]
    Answer,
    /// It closes the connection.
    HangUp,
    /// It never answers.
    Stall,
    /// It answers with this HTTP status alone.
    Fail(u16),
}

#[derive(Debug, Default)]
struct State {
    /// Each subject and schema. An id is a place here, plus one.
    schemas: Vec<(String, Value)>,
    behaviour: Behaviour,
    authorization: Option<String>,
    requests: usize,
    has_ended: bool,
}

/// A stand-in for a schema registry, on a free loopback port.
#[derive(Debug)]
pub struct SchemaRegistry {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("nothing panics with the lock")
}

impl SchemaRegistry {
    /// Starts an empty registry.
    ///
    /// # Errors
    /// If no port is free.
    pub fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let registry = Self { address: listener.local_addr()?, state: Arc::default() };
        let state = Arc::clone(&registry.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !lock(&state).has_ended) {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(&state, client));
            }
        });
        Ok(registry)
    }

    /// Its `http://HOST:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Adds a schema, as in `{"schema": TEXT, "schemaType": "PROTOBUF"}`, and gives its id.
    pub fn add(&self, subject: &str, schema: Value) -> u32 {
        let mut state = lock(&self.state);
        state.schemas.push((subject.to_owned(), schema));
        state.schemas.len() as u32
    }

    /// Changes how it treats requests from now on.
    pub fn behave(&self, behaviour: Behaviour) {
        lock(&self.state).behaviour = behaviour;
    }

    /// Makes it refuse any request without this `Authorization` header.
    pub fn require(&self, authorization: &str) {
        lock(&self.state).authorization = Some(authorization.to_owned());
    }

    /// How many requests have arrived.
    pub fn requests(&self) -> usize {
        lock(&self.state).requests
    }
}

impl Drop for SchemaRegistry {
    fn drop(&mut self) {
        lock(&self.state).has_ended = true;
        // Wakes the thread that accepts, so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(state: &Mutex<State>, client: TcpStream) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let head = client.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<String> = head.collect();
    let header = |name: &str| {
        let mut pairs = head.iter().filter_map(|line| line.split_once(": "));
        pairs.find(|pair| pair.0.eq_ignore_ascii_case(name)).map(|pair| pair.1)
    };
    let mut body =
        vec![0; header("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    client.read_exact(&mut body)?;
    let target = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();

    let mut state = lock(state);
    state.requests += 1;
    let is_allowed =
        state.authorization.as_deref().is_none_or(|wanted| header("authorization") == Some(wanted));
    let (status, answer) = match state.behaviour {
        Behaviour::HangUp => return Ok(()),
        Behaviour::Stall => {
            drop(state);
            return client.read_to_end(&mut body).map(drop);
        }
        Behaviour::Fail(status) => (status, json!({})),
        Behaviour::Answer if !is_allowed => (401, json!({"error_code": 401})),
        Behaviour::Answer => match answer(&mut state, target, serde_json::from_slice(&body).ok()) {
            Some(found) => (200, found),
            None => (404, json!({"error_code": 40403, "message": "Schema not found"})),
        },
    };
    drop(state);
    let answer = answer.to_string();
    let head = format!(
        "Content-Type: application/json\r\nConnection: close\r\nContent-Length: {}",
        answer.len()
    );
    write!(client.get_mut(), "HTTP/1.1 {status} -\r\n{head}\r\n\r\n{answer}")
}

fn answer(state: &mut State, target: &str, body: Option<Value>) -> Option<Value> {
    let target = target.replace("%2D", "-");
    let path: Vec<&str> = target.split('/').skip(1).collect();
    let of_subject = |subject: &str| -> Vec<usize> {
        (0..state.schemas.len()).filter(|index| state.schemas[*index].0 == subject).collect()
    };
    let index = match (&path[..], body) {
        (["schemas", "ids", id], None) => id.parse::<usize>().ok()?.checked_sub(1)?,
        (["subjects", subject, "versions", "latest"], None) => of_subject(subject).pop()?,
        (["subjects", subject, "versions", version], None) => {
            *of_subject(subject).get(version.parse::<usize>().ok()?.checked_sub(1)?)?
        }
        (["subjects", subject], Some(body)) => {
            // Python's client sends Protobuf in a compiled form, which this takes for the newest text.
            let is_compiled =
                body["schemaType"] == "PROTOBUF" && !body["schema"].as_str()?.contains(' ');
            let is_same =
                |index: &usize| is_compiled || state.schemas[*index].1["schema"] == body["schema"];
            of_subject(subject).into_iter().rfind(is_same)?
        }
        (["subjects", subject, "versions"], Some(body)) => {
            state.schemas.push(((*subject).to_owned(), body));
            state.schemas.len() - 1
        }
        _ => return None,
    };
    let (subject, mut found) = state.schemas.get(index)?.clone();
    let version = state.schemas[..=index].iter().filter(|other| other.0 == subject).count();
    (found["id"], found["subject"], found["version"]) =
        ((index + 1).into(), subject.into(), version.into());
    Some(found)
}
