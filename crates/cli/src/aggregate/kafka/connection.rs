//! The source and the sinks.

use std::error::Error;
use std::path::PathBuf;
use std::sync::OnceLock;

use clap::{Args, ValueEnum};
use holdpoint::file::{BadRow, Row, RowReader};
use holdpoint::kafka::{AvroDecoder, Cluster, KafkaError, KafkaSink, KafkaSource, Message, Start};
use holdpoint::{BoxError, Source, SourceContext, Stream, Timestamp};

use super::{Topic, side_topic};
use crate::aggregate::input::{Aside, Read};
use crate::aggregate::key::Key;
use crate::aggregate::reading::OnBadRow;
use crate::aggregate::{Options, output};
use crate::failure;

#[derive(Debug, Args)]
#[command(next_help_heading = "Kafka, as --input or --output kafka://HOST:PORT/TOPIC")]
pub(in crate::aggregate) struct KafkaOptions {
    /// A file of librdkafka's settings as KEY=VALUE lines, such as those for TLS and SASL
    #[arg(long, value_name = "FILE")]
    kafka_settings: Option<PathBuf>,

    /// What the input's values are. Avro needs a schema registry
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    kafka_format: Format,

    /// The schema registry, unless the settings have schema.registry.url
    #[arg(long, value_name = "URL")]
    kafka_registry: Option<String>,

    /// Where a new job starts to read: earliest, latest, or a time like 2024-05-01T00:00:00Z
    #[arg(long, value_name = "WHERE", default_value = "earliest", value_parser = parse_start)]
    kafka_start: Start,

    /// Go on when records were deleted unread, or the topic was cut back or made again
    #[arg(long)]
    kafka_skip_gaps: bool,

    /// The topic for output that its own topic refuses
    #[arg(long, value_name = "TOPIC")]
    kafka_dead_letters: Option<String>,

    /// Send output whose marker was lost, though it may then appear twice
    #[arg(long)]
    kafka_allow_lost_markers: bool,

    #[arg(skip)]
    input: OnceLock<Cluster>,

    #[arg(skip)]
    output: OnceLock<Cluster>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Json,
    Avro,
}

fn parse_start(text: &str) -> Result<Start, String> {
    match (text, text.parse::<jiff::Timestamp>()) {
        ("earliest", _) => Ok(Start::Earliest),
        ("latest", _) => Ok(Start::Latest),
        (_, Ok(time)) => Ok(Start::Time(Timestamp::from_millis(time.as_millisecond()))),
        _ => Err("expected earliest, latest, or a time like 2024-05-01T00:00:00Z".into()),
    }
}

impl KafkaOptions {
    /// Reads the settings before the job starts, and only once, since the file may be a pipe.
    pub(super) fn load(
        &self,
        input: Option<Topic<'_>>,
        output: Option<Topic<'_>>,
    ) -> anyhow::Result<()> {
        let settings = self.kafka_settings.iter().try_fold(Cluster::new(""), Cluster::load)?;
        let settings = self
            .kafka_registry
            .iter()
            .fold(settings, |all, url| all.set("schema.registry.url", url));
        for (topic, cluster) in [(input, &self.input), (output, &self.output)] {
            if let Some(topic) = topic {
                cluster.get_or_init(|| settings.clone().servers(topic.servers));
            }
        }
        Ok(())
    }
}

pub(in crate::aggregate) fn source<T: 'static>(
    topic: Topic<'_>,
    options: &Options,
    fields: Vec<String>,
    convert: impl Fn(&Row<'_>) -> Result<Read<T>, BadRow> + 'static,
) -> WithMeaning<KafkaSource<Read<T>>> {
    let cluster = options.kafka.input.get().expect("options are checked first");
    let mut reader = RowReader::json(fields, &options.read_options());
    let (name, skips) = (topic.name.to_owned(), options.reading.on_bad_row == OnBadRow::Skip);
    let mut avro = (options.kafka.kafka_format == Format::Avro).then(|| AvroDecoder::new(cluster));
    let source = KafkaSource::new(cluster, topic.name, move |message| {
        let Some(value) = message.value() else { return Ok(None) };
        let read = match &mut avro {
            Some(avro) => match avro.value_as_json(message) {
                Ok(json) => reader.read(&json.unwrap_or_default(), &convert),
                Err(cause) => Err(BadRow::new(cause).with_bytes(value)),
            },
            None if value.first() == Some(&0) => reader.read(value, &convert).map_err(|bad| {
                let cause = "it starts with a zero byte, as Avro does; if it is that, pass --kafka-format avro";
                if skips { bad } else { BadRow::new(cause) }
            }),
            None => reader.read(value, &convert),
        };
        match read {
            Ok(record) => Ok(Some(record)),
            Err(bad) if skips => {
                message.count_rejected();
                let (partition, offset) = (message.partition(), message.offset());
                let place = format!("topic {name}, partition {partition}, offset {offset}");
                Ok(Some(Err(Aside::Bad(bad.at(place, None)))))
            }
            Err(bad) => Err(bad.into()),
        }
    });
    let source =
        source.start(options.kafka.kafka_start.clone()).skip_gaps(options.kafka.kafka_skip_gaps);
    let meaning = (!options.reading.allow_changed_input).then(|| options.read_options().meaning());
    WithMeaning(source.until_end(!options.reading.follow), meaning)
}

/// Refuses to resume with reading options of another meaning, as a file source does. `None` forgets
/// the saved one.
pub(in crate::aggregate) struct WithMeaning<S>(S, Option<String>);

impl<S: Source> Source for WithMeaning<S> {
    type Record = S::Record;
    type Position = S::Position;
    type Reader = S::Reader;

    fn open(
        self,
        context: &mut SourceContext<'_>,
        saved: Vec<S::Position>,
    ) -> Result<S::Reader, BoxError> {
        const MEANING: &str = "holdpoint.meaning";
        match self.1 {
            Some(meaning) => context.setting(MEANING, meaning)?,
            None => drop(context.restored_all::<String>(MEANING)?),
        }
        self.0.open(context, saved)
    }
}

/// Adds the sink `name`, unless no row can reach it, so that its topic need not exist.
pub(in crate::aggregate) fn sink<T: 'static>(
    records: Stream<T>,
    name: &str,
    topic: Topic<'_>,
    options: &Options,
    key_of: impl Fn(&T) -> &[Key] + 'static,
    encode: impl Fn(&T, &mut Vec<u8>) -> Result<(), BoxError> + 'static,
) {
    let topic = match name {
        output::LATE if options.windows.lateness.is_none() => return,
        output::REJECTED if options.reading.on_bad_row == OnBadRow::Fail => return,
        output::RESULTS => topic.name.to_owned(),
        _ => side_topic(topic, name),
    };
    let cluster = options.kafka.output.get().expect("options are checked first");
    let message = move |record: T| {
        let mut json = Vec::with_capacity(128);
        encode(&record, &mut json)?;
        // The null key is an empty one here, so that its updates too stay in order.
        let key = match key_of(&record) {
            [] => Vec::new(),
            [one] => one.to_bytes(),
            several => serde_json::to_vec(several)?,
        };
        Ok(Message::new(json).key(key))
    };
    let sink = KafkaSink::new(cluster, topic, message)
        .allow_lost_markers(options.kafka.kafka_allow_lost_markers);
    records.sink(
        name,
        options.kafka.kafka_dead_letters.iter().fold(sink, KafkaSink::dead_letter_topic),
    );
}

/// The option that gets past a Kafka error.
pub(crate) fn advice(cause: &(dyn Error + 'static)) -> Option<&'static str> {
    match cause.downcast_ref()? {
        KafkaError::Gap { .. } => Some("--kafka-skip-gaps does that"),
        KafkaError::Undeliverable { .. } => Some("--kafka-dead-letters names such a topic"),
        KafkaError::Decode { source, .. } => {
            let setting = source.downcast_ref().and_then(BadRow::setting);
            setting.map_or(Some("pass --on-bad-row skip to set it aside"), failure::option)
        }
        _ => None,
    }
}
