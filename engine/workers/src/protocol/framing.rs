//! Sends messages as lines of JSON. A message with a `size` field is followed by that many raw bytes.

use std::fs::File;
use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy, split,
};

const MAX_MESSAGE_BYTES: usize = 32 << 20;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// One end of a stream of messages.
pub struct JsonLinesStream {
    stream: BufReader<Box<dyn Stream>>,
    line: Vec<u8>,
}

impl JsonLinesStream {
    pub fn new(stream: impl Stream + 'static) -> Self {
        Self { stream: BufReader::new(Box::new(stream)), line: Vec::new() }
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.stream.write_all(&to_json_line(message)?).await
    }

    /// Receives a message. This method is cancellation safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let remaining_bytes = (MAX_MESSAGE_BYTES - self.line.len()) as u64;
        (&mut self.stream).take(remaining_bytes).read_until(b'\n', &mut self.line).await?;
        match std::mem::take(&mut self.line) {
            line if line.ends_with(b"\n") => Ok(serde_json::from_slice(&line)?),
            line if line.len() == MAX_MESSAGE_BYTES => {
                Err(io::Error::other(format!("the message exceeds {} MiB", MAX_MESSAGE_BYTES >> 20)))
            }
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    pub async fn wait_until_closed(&mut self) -> io::Result<()> {
        copy(&mut self.stream, &mut tokio::io::sink()).await.map(drop)
    }

    /// Copies data in both directions until either stream closes.
    pub async fn splice(self, other: Self) -> io::Result<()> {
        let (mut from_one, mut to_one) = split(self.stream);
        let (mut from_other, mut to_other) = split(other.stream);
        tokio::select! {
            copied = copy(&mut from_one, &mut to_other) => copied.map(drop),
            copied = copy(&mut from_other, &mut to_one) => copied.map(drop),
        }
    }

    pub async fn send_file(&mut self, mut file: &File) -> io::Result<()> {
        let mut chunk = vec![0; 64 << 10];
        loop {
            match file.read(&mut chunk)? {
                0 => return Ok(()),
                length => self.stream.write_all(&chunk[..length]).await?,
            }
        }
    }

    pub async fn receive_file(&mut self, size: u64, mut file: &File) -> io::Result<()> {
        let mut bytes = (&mut self.stream).take(size);
        while bytes.limit() > 0 {
            let length = match bytes.fill_buf().await? {
                [] => return Err(io::ErrorKind::UnexpectedEof.into()),
                chunk => file.write_all(chunk).map(|()| chunk.len())?,
            };
            bytes.consume(length);
        }
        Ok(())
    }
}

pub fn to_json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}
