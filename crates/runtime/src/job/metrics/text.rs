//! Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use super::table::{Family, HISTOGRAMS, Kind, Labels};

/// In seconds: from a sync phase that is as it should be, to the default timeout of a checkpoint.
const BOUNDS: [f64; 16] = [
    0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0,
    600.0,
];

#[derive(Clone, Debug, Default)]
pub(super) struct Buckets {
    at_most: [u64; BOUNDS.len()],
    count: u64,
    sum_seconds: f64,
}

impl Buckets {
    pub(super) fn add(&mut self, time: Duration) {
        let seconds = time.as_secs_f64();
        for (count, bound) in self.at_most.iter_mut().zip(BOUNDS) {
            *count += u64::from(seconds <= bound);
        }
        self.count += 1;
        self.sum_seconds += seconds;
    }
}

pub(super) fn write(
    families: &[Family],
    histograms: &BTreeMap<(&'static str, Labels), Buckets>,
) -> String {
    let mut text = Text(String::new());
    for family in families {
        let kind = match family.kind {
            Kind::Counter => "counter",
            Kind::Gauge => "gauge",
        };
        text.head(family.name, family.help, kind);
        family.series.iter().for_each(|(labels, value)| text.line(family.name, labels, *value));
    }
    for (name, help) in HISTOGRAMS {
        text.head(name, help, "histogram");
        for ((_, labels), buckets) in histograms.iter().filter(|((of, _), _)| *of == name) {
            let bounds = BOUNDS.iter().map(f64::to_string).zip(buckets.at_most);
            for (bound, count) in bounds.chain([("+Inf".to_owned(), buckets.count)]) {
                let labels = [&labels[..], &[("le", bound)]].concat();
                text.line(&format!("{name}_bucket"), &labels, count as f64);
            }
            text.line(&format!("{name}_sum"), labels, buckets.sum_seconds);
            text.line(&format!("{name}_count"), labels, buckets.count as f64);
        }
    }
    text.0
}

struct Text(String);

impl Text {
    fn head(&mut self, name: &str, help: &str, kind: &str) {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn line(&mut self, name: &str, labels: &Labels, value: f64) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text)));
        let _ = writeln!(self.0, "{name}{{{}}} {value}", pairs.collect::<Vec<_>>().join(","));
    }
}
