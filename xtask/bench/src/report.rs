//! Turns the JSON Lines of a run into the table and the chart of `docs/performance.md`.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::figure::{Figure, human};
use crate::workloads;

/// A table lies between these two lines of a page. A workload has a table of its
/// own if the page has its [`own_opening`].
const OPENING: &str = "<!-- table made by `cargo xtask bench report` -->\n";
const CLOSING: &str = "<!-- end of table -->\n";

/// These run another workload's job again, whose speed is to stand only once in the table.
const RATIOS_ONLY: [&str; 2] = ["keyed-overhead", "workers"];

/// Reads runs in turn. A later figure replaces an earlier one of the same name, in its place.
pub(crate) fn read(runs: &[impl AsRef<Path>]) -> Result<Vec<Figure>> {
    let mut figures: Vec<Figure> = Vec::new();
    for path in runs.iter().map(AsRef::as_ref) {
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let place = || format!("line {number} of {} is no figure", path.display());
            let new: Figure = serde_json::from_str(line).with_context(place)?;
            match figures
                .iter_mut()
                .find(|old| (&old.workload, &old.metric) == (&new.workload, &new.metric))
            {
                Some(old) => *old = new,
                None => figures.push(new),
            }
        }
    }
    ensure!(!figures.is_empty(), "there are no figures");
    Ok(figures)
}

pub(crate) fn table<'a>(figures: impl IntoIterator<Item = &'a Figure>) -> String {
    let mut table = String::from(
        "| Workload | Metric | holdpoint | Against | Ratio |\n|---|---|--:|--:|--:|\n",
    );
    for figure in figures {
        let ours = figure.with_spread(figure.holdpoint, figure.holdpoint_spread);
        let other = figure
            .other()
            .map(|(name, value, spread)| format!("{name}: {}", figure.with_spread(value, spread)));
        let (ours, other) = match RATIOS_ONLY.contains(&&*figure.workload) {
            true => (String::new(), figure.other().map(|(name, ..)| name.to_string())),
            false => (ours, other),
        };
        let ratio = figure.ratio.map(human).unwrap_or_default();
        let (workload, metric, other) =
            (&figure.workload, &figure.metric, other.unwrap_or_default());
        let _ = writeln!(table, "| `{workload}` | `{metric}` | {ours} | {other} | {ratio} |");
    }
    table
}

fn own_opening(workload: &str) -> String {
    OPENING.replace("table", &format!("table of {workload}"))
}

/// Replaces the rows of each workload for which there are figures.
pub(crate) fn with_table(page: &str, figures: &[Figure]) -> Result<String> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for figure in figures {
        let own = Some(own_opening(&figure.workload)).filter(|own| page.contains(own));
        tables.entry(own.unwrap_or(OPENING.into())).or_default().push(figure);
    }
    tables.into_iter().try_fold(page.to_owned(), |page, (opening, figures)| {
        let parts = page
            .split_once(&opening)
            .and_then(|(before, rest)| Some((before, rest.split_once(CLOSING)?)));
        let (before, (old, after)) = parts
            .with_context(|| format!("the page needs these two lines:\n{opening}{CLOSING}"))?;
        let new = table(figures.iter().copied());
        let is_kept = |row: &&str| {
            workload_of(row).is_some_and(|name| figures.iter().all(|it| it.workload != name))
        };
        let mut rows = Vec::from_iter(new.lines().chain(old.lines().filter(is_kept)));
        rows.sort_by_key(|row| {
            workload_of(row).map(|name| workloads::ALL.iter().position(|it| it.0 == name))
        });
        Ok(format!("{before}{opening}\n{}\n\n{CLOSING}{after}", rows.join("\n")))
    })
}

fn workload_of(row: &str) -> Option<&str> {
    Some(row.strip_prefix("| `")?.split_once('`')?.0)
}

/// The first figure of a workload in a table, which is set against Flink.
struct Bar<'a> {
    workload: &'a str,
    metric: &'a str,
    ratio: f64,
}

fn bars(tables: &str) -> Vec<Bar<'_>> {
    let mut seen = HashSet::new();
    let bar = |row| {
        let cells = Vec::from_iter(str::split(row, '|').map(|it| it.trim_matches([' ', '`'])));
        let [_, workload, metric, _, against, ratio, _] = cells[..] else { return None };
        let is_first = workload_of(row).is_some() && seen.insert(workload);
        let ratio = ratio.parse().ok().filter(|ratio| *ratio > 0.0)?;
        (is_first && against.starts_with("Flink")).then_some(Bar { workload, metric, ratio })
    };
    tables.lines().filter_map(bar).collect()
}

/// A bar for each workload in `tables` that Flink also runs. Bars start at Flink's level, on a
/// scale of ratios, so that one on which holdpoint is behind points the other way.
pub(crate) fn chart(tables: &str) -> String {
    const WIDTH: f64 = 760.0;
    const LEFT: f64 = 230.0;
    const RIGHT: f64 = WIDTH - 60.0;
    const TOP: f64 = 44.0;
    const ROW: f64 = 40.0;

    let bars = bars(tables);
    let powers = bars.iter().map(|bar| bar.ratio.log2());
    let (low, high) = powers.fold((0.0_f64, 1.0_f64), |(low, high), power| {
        (low.min(power.floor()), high.max(power.ceil()))
    });
    let x = |ratio: f64| LEFT + (ratio.log2() - low) / (high - low) * (RIGHT - LEFT);
    let bottom = TOP + ROW * bars.len() as f64;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" font-family="system-ui, sans-serif" font-size="14">
<title>How many times better holdpoint does than Flink</title>
<style>
.paper {{ fill: #fff }} text {{ fill: #1f2328 }} .note {{ fill: #59636e; font-size: 11px }} line {{ stroke: #d1d9e0 }}
.ahead {{ fill: #1a7f64 }} .behind {{ fill: #cf222e }}
@media (prefers-color-scheme: dark) {{
.paper {{ fill: #0d1117 }} text {{ fill: #f0f6fc }} .note {{ fill: #9198a1 }} line {{ stroke: #3d444d }} .ahead {{ fill: #2ea885 }}
}}
</style>
<rect class="paper" width="100%" height="100%"/>
<text x="{LEFT}" y="26" font-weight="600">How many times better holdpoint does than Flink (log scale)</text>
"##,
        height = bottom + 30.0,
    );
    for ratio in (low as i32..=high as i32).map(|power| 2_f64.powi(power)) {
        let (x, label) =
            (x(ratio), if ratio == 1.0 { "Flink".into() } else { format!("{ratio}×") });
        let _ = writeln!(svg, r#"<line x1="{x:.1}" x2="{x:.1}" y1="{TOP}" y2="{bottom}"/>"#);
        let _ = writeln!(
            svg,
            r#"<text class="note" x="{x:.1}" y="{}" text-anchor="middle">{label}</text>"#,
            bottom + 16.0
        );
    }
    for (row, Bar { workload, metric, ratio }) in bars.into_iter().enumerate() {
        let y = TOP + ROW * row as f64;
        let (from, to) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
        let class = if ratio < 1.0 { "behind" } else { "ahead" };
        let (workload, metric, label_x) = (escape(workload), escape(metric), LEFT - 12.0);
        let _ = writeln!(
            svg,
            r#"<text x="{label_x}" y="{}" text-anchor="end">{workload}</text>"#,
            y + 18.0
        );
        let _ = writeln!(
            svg,
            r#"<text class="note" x="{label_x}" y="{}" text-anchor="end">{metric}</text>"#,
            y + 32.0
        );
        let _ = writeln!(
            svg,
            r#"<rect class="{class}" x="{from:.1}" y="{}" width="{:.1}" height="22" rx="2"/>"#,
            y + 9.0,
            to - from
        );
        let _ = writeln!(
            svg,
            r#"<text x="{:.1}" y="{}" font-weight="600">{}×</text>"#,
            to + 6.0,
            y + 25.0,
            human(ratio)
        );
    }
    svg + "</svg>\n"
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::figure::{Against, Better, Sample, summarise};

    fn run(workload: &str, figures: &[(&str, f64)]) -> tempfile::NamedTempFile {
        let sample = |&(metric, holdpoint): &(&str, f64)| Sample {
            metric: metric.into(),
            better: Better::Higher,
            holdpoint,
            against: Against::Flink,
            other: 10.0,
            setup: None,
        };
        let figures = summarise(workload, &figures.iter().map(sample).collect::<Vec<_>>());
        let lines: Vec<_> =
            figures.iter().map(|figure| serde_json::to_string(figure).unwrap()).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, lines.join("\n")).unwrap();
        file
    }

    #[test]
    fn the_newest_figures_replace_the_table_and_nothing_else() {
        let figures =
            read(&[run("keyed", &[("speed", 20.0)]), run("keyed", &[("speed", 80.0)])]).unwrap();
        let page =
            with_table(&format!("before\n{OPENING}stale\n{CLOSING}after\n"), &figures).unwrap();
        assert!(
            page.starts_with("before\n") && page.ends_with("after\n") && !page.contains("stale")
        );
        assert_eq!(page.matches("`keyed`").count(), 1);
        assert!(page.contains("| `keyed` | `speed` | 80.0 | Flink: 10.0 | 8.00 |"));
        assert_eq!(with_table(&page, &figures).unwrap(), page);
        let both = with_table(&page, &read(&[run("delay", &[("time", 5.0)])]).unwrap()).unwrap();
        assert!(both.contains("| 8.00 |\n| `delay` | `time` |"), "{both}");
        assert!(with_table("no place for it\n", &figures).is_err());
    }

    #[test]
    fn a_workload_with_a_table_of_its_own_is_only_there() {
        let page = format!("{}stale\n{CLOSING}{OPENING}old\n{CLOSING}", own_opening("own"));
        let figures = read(&[run("own", &[("speed", 20.0)]), run("keyed", &[("speed", 80.0)])]);
        let figures = figures.unwrap();
        assert!(with_table(&page, &figures[..1]).unwrap().contains("old\n"));
        let page = with_table(&page, &figures).unwrap();
        let (own, rest) = page.split_once(OPENING).unwrap();
        assert!(own.contains("`own`") && !own.contains("`keyed`") && !own.contains("stale"));
        assert!(rest.contains("`keyed`") && !rest.contains("`own`"));
    }

    #[test]
    fn the_chart_shows_each_headline_and_a_loss_as_a_loss() {
        let runs =
            [run("keyed", &[("speed", 80.0), ("other", 30.0)]), run("<b>", &[("speed", 5.0)])];
        let svg = chart(&table(&read(&runs).unwrap()));
        assert_eq!(svg.matches(r#"<rect class="ahead""#).count(), 1);
        assert_eq!(svg.matches(r#"<rect class="behind""#).count(), 1);
        assert!(svg.contains(">8.00×<") && svg.contains(">0.500×<") && svg.contains("&lt;b>"));
    }
}
