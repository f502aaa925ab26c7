//! Turns the staged rows of one file into its bytes.

use std::io::{self, Write};

use flate2::write::GzEncoder;

use crate::saved::{Compression, Content, Layout};

pub(crate) enum Encoder {
    Plain(Vec<u8>),
    Gzip(GzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    #[cfg(feature = "parquet")]
    Parquet(Box<holdpoint_parquet::Writer>),
}

impl Encoder {
    pub(crate) fn new(layout: &Layout) -> io::Result<Self> {
        let header = match &layout.content {
            Content::Bytes { header } => header,
            #[cfg(feature = "parquet")]
            Content::Parquet { columns, decimal_places } => {
                use holdpoint_parquet::{Codec, Writer};
                let codec = match layout.compression {
                    None => Codec::Snappy,
                    Some(Compression::Gzip) => Codec::Gzip,
                    Some(Compression::Zstd) => Codec::Zstd,
                };
                return Ok(Self::Parquet(Box::new(Writer::new(columns, *decimal_places, codec)?)));
            }
            #[cfg(not(feature = "parquet"))]
            Content::Parquet { .. } => {
                return Err(io::Error::other(
                    "this program was built without holdpoint's feature `parquet`",
                ));
            }
        };
        let mut encoder = match layout.compression {
            None => Self::Plain(Vec::new()),
            Some(Compression::Gzip) => {
                Self::Gzip(GzEncoder::new(Vec::new(), flate2::Compression::default()))
            }
            Some(Compression::Zstd) => {
                let mut zstd = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                zstd.include_checksum(true)?;
                Self::Zstd(zstd)
            }
        };
        encoder.push(header)?;
        Ok(encoder)
    }

    /// Adds whole rows, and gives the bytes that are ready. The caller may take them.
    pub(crate) fn push(&mut self, rows: &[u8]) -> io::Result<&mut Vec<u8>> {
        match self {
            Self::Plain(bytes) => bytes.write_all(rows).map(|()| bytes),
            Self::Gzip(gzip) => gzip.write_all(rows).map(|()| gzip.get_mut()),
            Self::Zstd(zstd) => zstd.write_all(rows).map(|()| zstd.get_mut()),
            #[cfg(feature = "parquet")]
            Self::Parquet(parquet) => parquet.push(rows).map(|()| parquet.ready()),
        }
    }

    /// The rest of the bytes.
    pub(crate) fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Plain(bytes) => Ok(bytes),
            Self::Gzip(gzip) => gzip.finish(),
            Self::Zstd(zstd) => zstd.finish(),
            #[cfg(feature = "parquet")]
            Self::Parquet(parquet) => parquet.finish(),
        }
    }
}
