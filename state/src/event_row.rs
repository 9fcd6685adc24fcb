//! An event as stored in the `events` table.

use std::error::Error;

use jiff::Timestamp;
use qd_core::event::{Event, EventEnvelope, Input};
use qd_core::names::{Key, Seq, TaskId};

use crate::{Result, StateError};

/// The format version of event bodies. Events are never rewritten, so when this is raised,
/// [`Row::to_envelope`] must still decode the older versions.
const BODY_VERSION: u32 = 1;
pub const COLUMNS: &str = "seq, at, task, actor, kind, version, body, checksum";

/// The index of `checksum` in [`COLUMNS`].
pub const CHECKSUM_COLUMN: usize = 7;

pub type Checksum = [u8; 32];
/// The previous checksum of the first event.
pub const GENESIS_CHECKSUM: Checksum = [0; 32];

#[derive(Default)]
pub struct Row<'a> {
    pub seq: u64,
    pub at: i64,
    pub task: Option<&'a str>,
    pub actor: &'a str,
    pub kind: &'a str,
    pub version: u32,
    pub body: &'a str,
}

impl<'a> Row<'a> {
    pub fn new(envelope: &'a EventEnvelope, actor: &'a str, body: &'a str) -> Self {
        let kind = envelope.event.kind().into();
        let task = envelope.task.as_ref().map(TaskId::as_str);
        Self {
            seq: envelope.seq.0,
            at: envelope.at.as_millisecond(),
            task,
            actor,
            kind,
            version: BODY_VERSION,
            body,
        }
    }

    /// Borrows a row that was selected with [`COLUMNS`].
    pub fn from_sql_row(row: &'a rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            seq: row.get(0)?,
            at: row.get(1)?,
            task: row.get_ref(2)?.as_str_or_null()?,
            actor: row.get_ref(3)?.as_str()?,
            kind: row.get_ref(4)?.as_str()?,
            version: row.get(5)?,
            body: row.get_ref(6)?.as_str()?,
        })
    }

    /// Returns the event type, which is the first value in every body.
    pub fn event_type(&self) -> &'a str {
        self.body.split('"').nth(3).unwrap_or_default()
    }

    pub fn to_envelope(&self) -> Result<EventEnvelope> {
        self.decode()
            .map_err(|reason| StateError::CorruptEvent { seq: Seq(self.seq), reason: reason.to_string() })
    }

    fn decode(&self) -> Result<EventEnvelope, Box<dyn Error>> {
        if self.version != BODY_VERSION {
            return Err(format!("its body has version {}, expected {BODY_VERSION}", self.version).into());
        }
        let kind = self.kind.parse().map_err(|_| format!("unknown kind `{}`", self.kind))?;
        let event = Event::from_json(kind, self.body)?;
        Ok(EventEnvelope {
            seq: Seq(self.seq),
            at: Timestamp::from_millisecond(self.at)?,
            task: self.task.map(str::parse).transpose()?,
            actor: self.actor.parse()?,
            event,
        })
    }

    pub fn checksum(&self, previous: &Checksum) -> Checksum {
        let mut bytes = Vec::with_capacity(self.body.len() + 256);
        bytes.extend(
            [&previous[..], &self.seq.to_le_bytes(), &self.at.to_le_bytes(), &self.version.to_le_bytes()]
                .into_iter()
                .flatten(),
        );
        for text in [self.task.unwrap_or_default(), self.actor, self.kind, self.body] {
            bytes.extend_from_slice(text.as_bytes());
            bytes.push(0);
        }
        blake3::hash(&bytes).into()
    }
}

/// Returns the idempotency key that `envelope` consumes, and the task that scopes the key, if any.
pub fn get_idempotency_key(envelope: &EventEnvelope) -> Option<(Option<&TaskId>, &Key)> {
    match &envelope.event {
        Event::Input(Input::Briefed(spec)) => Some((None, spec.key.as_ref()?)),
        Event::Input(Input::Signalled(signal)) => Some((envelope.task.as_ref(), signal.key.as_ref()?)),
        _ => None,
    }
}
