//! Turns the samples of several rounds into the lines that are printed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::run::quantile;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Better {
    Higher,
    Lower,
}

/// What a figure is set against.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Against {
    Nothing,
    Flink,
    /// Another way to do the same work, named for the reader.
    Baseline(&'static str),
}

/// One metric in one round.
#[derive(Debug)]
pub(crate) struct Sample {
    pub(crate) metric: String,
    pub(crate) better: Better,
    pub(crate) holdpoint: f64,
    pub(crate) against: Against,
    pub(crate) other: f64,
    pub(crate) setup: Option<String>,
}

/// One metric over all rounds: medians, and spreads as lowest and highest.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Figure {
    pub(crate) workload: String,
    pub(crate) metric: String,
    pub(crate) holdpoint: f64,
    pub(crate) flink: Option<f64>,
    /// Against Flink, or else against the baseline. Above 1, holdpoint is better.
    pub(crate) ratio: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) baseline: Option<Baseline>,
    pub(crate) rounds: usize,
    pub(crate) holdpoint_spread: [f64; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) flink_spread: Option<[f64; 2]>,
    /// Which of its ways Flink took, where it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) flink_setup: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub(crate) name: String,
    pub(crate) value: f64,
    pub(crate) spread: [f64; 2],
}

/// A figure for each metric, in the order in which the first round gave them.
pub(crate) fn summarise(workload: &str, samples: &[Sample]) -> Vec<Figure> {
    let mut figures: Vec<Figure> = Vec::new();
    for first in samples {
        if figures.iter().any(|figure| figure.metric == first.metric) {
            continue;
        }
        let rounds = samples.iter().filter(|sample| sample.metric == first.metric);
        let (ours, theirs): (Vec<_>, Vec<_>) =
            rounds.map(|sample| (sample.holdpoint, sample.other)).unzip();
        let (holdpoint, other) = (median(&ours), median(&theirs));
        let ratio = match first.better {
            Better::Higher => holdpoint / other,
            Better::Lower => other / holdpoint,
        };
        let is_flink = first.against == Against::Flink;
        figures.push(Figure {
            workload: workload.to_owned(),
            metric: first.metric.clone(),
            holdpoint: round(holdpoint),
            flink: is_flink.then(|| round(other)),
            ratio: (first.against != Against::Nothing).then(|| round(ratio)),
            baseline: match first.against {
                Against::Baseline(name) => Some(Baseline {
                    name: name.into(),
                    value: round(other),
                    spread: spread(&theirs),
                }),
                Against::Nothing | Against::Flink => None,
            },
            rounds: ours.len(),
            holdpoint_spread: spread(&ours),
            flink_spread: is_flink.then(|| spread(&theirs)),
            flink_setup: first.setup.clone(),
        });
    }
    figures
}

/// Unlike the nearest rank, this favours neither side when the rounds are even in number.
fn median(samples: &[f64]) -> f64 {
    let negated: Vec<f64> = samples.iter().map(|sample| -sample).collect();
    (quantile(samples, 0.5) - quantile(&negated, 0.5)) / 2.0
}

fn spread(samples: &[f64]) -> [f64; 2] {
    [round(quantile(samples, 0.0)), round(quantile(samples, 1.0))]
}

/// To four significant digits, which is more than any run repeats.
fn round(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// To three significant digits, as in `1.37 M`.
pub(crate) fn human(value: f64) -> String {
    let units = [(1e9, " G"), (1e6, " M"), (1e4, " k")];
    let (scaled, unit) = match units.iter().find(|(least, _)| value >= *least) {
        Some((_, " k")) => (value / 1e3, " k"),
        Some((least, unit)) => (value / least, *unit),
        None => (value, ""),
    };
    let decimals = (2.0 - scaled.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{scaled:.decimals$}{unit}")
}

impl Figure {
    /// A median, with its spread if there was more than one round.
    pub(crate) fn with_spread(&self, median: f64, [low, high]: [f64; 2]) -> String {
        match self.rounds {
            1 => human(median),
            _ => format!("{} ({} to {})", human(median), human(low), human(high)),
        }
    }

    /// The name, median and spread of what it is set against.
    pub(crate) fn other(&self) -> Option<(String, f64, [f64; 2])> {
        let name = self.flink_setup.as_ref().map_or("Flink".into(), |it| format!("Flink, {it}"));
        let flink = self.flink.zip(self.flink_spread).map(|(value, spread)| (name, value, spread));
        flink.or(self.baseline.as_ref().map(|it| (it.name.clone(), it.value, it.spread)))
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ours = self.with_spread(self.holdpoint, self.holdpoint_spread);
        write!(f, "{:<13}{:<36}holdpoint {ours}", self.workload, self.metric)?;
        if let (Some((name, value, spread)), Some(ratio)) = (self.other(), self.ratio) {
            write!(f, ", {name} {}, ratio {}", self.with_spread(value, spread), human(ratio))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sample(metric: &str, better: Better, holdpoint: f64, other: f64) -> Sample {
        Sample {
            metric: metric.into(),
            better,
            holdpoint,
            against: Against::Flink,
            other,
            setup: None,
        }
    }

    #[test]
    fn a_ratio_above_one_means_better_in_either_direction() {
        let samples = [
            sample("speed", Better::Higher, 90.0, 10.0),
            sample("delay", Better::Lower, 1.0, 8.0),
            sample("speed", Better::Higher, 30.0, 12.0),
            sample("delay", Better::Lower, 3.0, 8.0),
            sample("speed", Better::Higher, 40.0, 5.0),
        ];
        let figures = summarise("keyed", &samples);
        assert_eq!(
            serde_json::to_value(&figures[0]).unwrap(),
            json!({
                "workload": "keyed", "metric": "speed", "holdpoint": 40.0, "flink": 10.0,
                "ratio": 4.0, "rounds": 3, "holdpoint_spread": [30.0, 90.0], "flink_spread": [5.0, 12.0],
            })
        );
        assert_eq!((figures.len(), figures[1].holdpoint, figures[1].ratio), (2, 2.0, Some(4.0)));
    }

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [1_365_810.0, 164_560.0, 1848.0, 28.743, 0.0421].map(human);
        assert_eq!(shown, ["1.37 M", "165 k", "1848", "28.7", "0.0421"]);
    }
}
