//! Prometheus's text format, version 0.0.4.

use std::time::Duration;

use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TextEncoder};

use super::table::{Family, HISTOGRAMS, Kind, Labels};

/// In seconds: from a sync phase that is as it should be, to the default timeout of a checkpoint.
const BOUNDS: [f64; 16] = [
    0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0,
    600.0,
];

const VALID: &str = "the table's names and labels are valid and distinct";

/// The histograms so far, in the order of [`HISTOGRAMS`]. Each is made at its first observation.
#[derive(Clone, Debug, Default)]
pub(super) struct Histograms([Option<HistogramVec>; HISTOGRAMS.len()]);

impl Histograms {
    pub(super) fn add(&mut self, name: &str, labels: &Labels, time: Duration) {
        let (names, values) = split(labels);
        let mut all = self.0.iter_mut().zip(HISTOGRAMS);
        let (histogram, (_, help)) = all.find(|(_, (known, _))| *known == name).expect(VALID);
        let histogram = histogram.get_or_insert_with(|| {
            let options = HistogramOpts::new(name, help).buckets(BOUNDS.to_vec());
            HistogramVec::new(options, &names).expect(VALID)
        });
        histogram.with_label_values(&values).observe(time.as_secs_f64());
    }
}

pub(super) fn write(families: &[Family], histograms: Histograms) -> String {
    encode(families, histograms).expect(VALID)
}

fn encode(families: &[Family], histograms: Histograms) -> prometheus::Result<String> {
    let registry = Registry::new();
    for Family { name, help, kind, series } in families {
        let Some((labels, _)) = series.first() else { continue };
        let (options, names) = (Opts::new(*name, *help), split(labels).0);
        let series = series.iter().map(|(labels, value)| (split(labels).1, *value));
        registry.register(match kind {
            Kind::Counter => {
                let counters = CounterVec::new(options, &names)?;
                series
                    .for_each(|(labels, value)| counters.with_label_values(&labels).inc_by(value));
                Box::new(counters)
            }
            Kind::Gauge => {
                let gauges = GaugeVec::new(options, &names)?;
                series.for_each(|(labels, value)| gauges.with_label_values(&labels).set(value));
                Box::new(gauges)
            }
        })?;
    }
    histograms.0.into_iter().flatten().try_for_each(|it| registry.register(Box::new(it)))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn split(labels: &Labels) -> (Vec<&str>, Vec<&str>) {
    labels.iter().map(|(name, value)| (*name, value.as_str())).unzip()
}
