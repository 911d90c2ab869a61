//! `pimtool cfg`: a function's control flow, dominators or calls, as a Graphviz graph.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write as _};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::escape::printable;
use super::output_file::{OutputFile, format_for};
use super::progress;
use super::region_table::Subject;
use crate::binary::calls::{CallKind, WeighedCalls};
use crate::binary::profile::Profile;
use crate::binary::{
    Binary, BinaryFunction, Contents, Listing, Role, ScopeKind, Syntax, readable_name,
};
use crate::graph::DominatorTree;
use crate::toolchain::process::Child;

/// Graphviz refuses a quoted string of more than 16 KiB, and nobody reads a longer line.
const MAX_LINE: usize = 200;
/// Past this many edges, Graphviz's usual layout takes minutes.
const MANY_EDGES: usize = 600;

/// The options of `pimtool cfg`.
#[derive(clap::Args)]
pub struct Args {
    /// An executable, shared library, object or archive built with pimcc
    binary: PathBuf,
    /// The function's id, name or part of its name; the call graph needs none
    function: Option<String>,
    /// What to draw
    #[arg(long, value_enum, default_value_t)]
    graph: Kind,
    /// Put each region's instructions in its box
    #[arg(long, value_enum, value_name = "SYNTAX", num_args = 0..=1, require_equals = true, default_missing_value = "att")]
    asm: Option<Syntax>,
    /// How to write the graph [default: what the suffix of --output stands for, else dot]
    #[arg(long, value_enum)]
    format: Option<GraphFormat>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Show functions with all their template arguments and parameters
    #[arg(long)]
    full_names: bool,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Kind {
    /// The control-flow graph, with a box around each loop
    #[default]
    Flow,
    /// The dominator tree
    Dominators,
    /// The post-dominator tree
    PostDominators,
    /// The calls that the function leads to, or those of all functions
    Calls,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum GraphFormat {
    /// Graphviz's language
    Dot,
    /// A picture, laid out by Graphviz's dot
    Svg,
}

impl Args {
    /// Writes the graph.
    pub fn run(self) -> Result<ExitCode> {
        let suffixes = [
            ("dot", GraphFormat::Dot),
            ("gv", GraphFormat::Dot),
            ("svg", GraphFormat::Svg),
        ];
        let format = format_for(self.output.as_deref(), self.format, &suffixes)?;
        let contents = Contents::open(&self.binary)?;
        let binary = Binary::parse(&contents)?;
        let function = self.function.as_ref().map(|query| binary.choose(query));
        let function = function.transpose()?;
        let output = (self.output.as_ref()).map(|path| OutputFile::create(path, &[&self.binary]));
        let output = output.transpose()?;

        let mut dot = Dot {
            has_full_names: self.full_names,
            ..Dot::default()
        };
        if self.graph == Kind::Calls {
            dot.calls(&binary, function)?;
        } else {
            let function = function.context("name a function, or ask for --graph=calls")?;
            ensure!(
                !function.regions().is_empty(),
                "{:?} has no regions to draw",
                function.name
            );
            dot.title = format!("{}  {}", dot.name(function), function.id);
            let labels = labels(&binary, function, self.asm, self.full_names);
            match self.graph {
                Kind::Flow => dot.flow(function, &labels)?,
                kind => dot.tree(function, &labels, kind)?,
            }
        }

        let bytes = match format == Some(GraphFormat::Svg) {
            true => lay_out(dot.to_string())?,
            false => dot.to_string().into_bytes(),
        };
        match output {
            Some(mut output) => {
                output.write_all(&bytes)?;
                output.finish()?;
            }
            None => io::stdout().write_all(&bytes)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The lines of each region's box.
fn labels(
    binary: &Binary,
    function: &BinaryFunction,
    asm: Option<Syntax>,
    has_full_names: bool,
) -> Vec<Vec<String>> {
    let code = binary.code(function);
    let mut listing =
        asm.map(|syntax| Listing::new(binary, syntax).with_full_names(has_full_names));
    let groups = code.by_region().into_iter().zip(function.regions());
    let labels = groups.enumerate().map(|(index, (mut own, region))| {
        own.retain(|it| it.role != Role::Marker);
        let mut lines = vec![format!("block {}", region.number)];
        lines.extend(function.region_source(index).map(|it| it.to_string()));
        match &mut listing {
            Some(listing) => {
                lines.extend(
                    own.iter()
                        .map(|it| listing.text(function, &code, it).to_owned()),
                );
            }
            None if own.is_empty() => {}
            None => lines.push(format!("{} instr.", own.len())),
        }
        lines
    });
    labels.collect()
}

/// A graph in Graphviz's language.
#[derive(Default)]
struct Dot {
    title: String,
    nodes: String,
    edges: Vec<String>,
    is_sideways: bool,
    has_full_names: bool,
}

impl Dot {
    fn name(&self, function: &BinaryFunction) -> String {
        (Subject::region(function, None).label(self.has_full_names)).into_owned()
    }

    fn node(&mut self, name: impl fmt::Display, lines: &[String], style: &str) -> fmt::Result {
        let lines: Vec<_> = lines.iter().map(|line| quoted(line, "\\l")).collect();
        writeln!(self.nodes, "  {name} [label={}{style}];", lines.join(" + "))
    }

    fn flow(&mut self, function: &BinaryFunction, labels: &[Vec<String>]) -> fmt::Result {
        let regions = function.regions();
        let loops = function.scopes(ScopeKind::Loop);
        let mut by_nest: Vec<(Vec<usize>, usize)> = (0..regions.len())
            .map(|region| (function.loops_around(region).collect(), region))
            .collect();
        by_nest.iter_mut().for_each(|(nest, _)| nest.reverse());
        by_nest.sort_unstable();

        let mut open: &[usize] = &[];
        for (nest, region) in &by_nest {
            let shared = open.iter().zip(nest).take_while(|(a, b)| a == b).count();
            self.nodes += &"  }\n".repeat(open.len() - shared);
            for (depth, &header) in nest.iter().enumerate().skip(shared) {
                let number = regions[header].number;
                let scope = loops.binary_search_by_key(&header, |it| it.head).ok();
                let source =
                    scope.and_then(|at| function.scope_source(ScopeKind::Loop, &loops[at]));
                let place = source.map_or(String::new(), |it| format!("  {it}"));
                writeln!(
                    self.nodes,
                    "  subgraph cluster_loop_{number} {{ label={}; labeljust=l; fontsize=10; \
                     style=\"rounded,filled\"; color=\"#7c9cc9\"; fillcolor=\"{}\";",
                    quoted(&format!("loop {number}{place}"), ""),
                    ["#eef4fc", "#dae6f7"][depth % 2]
                )?;
            }
            open = nest;
            self.node(
                format_args!("b{}", regions[*region].number),
                &labels[*region],
                "",
            )?;
        }
        self.nodes += &"  }\n".repeat(open.len());

        for (from, to) in function.graph().edges() {
            let is_back = function.loops_around(from).any(|header| header == to);
            let style = if is_back {
                " [style=dashed, color=\"#2f62ad\"]"
            } else {
                ""
            };
            let [from, to] = [from, to].map(|it| regions[it].number);
            self.edges.push(format!("b{from} -> b{to}{style}"));
        }
        Ok(())
    }

    fn tree(
        &mut self,
        function: &BinaryFunction,
        labels: &[Vec<String>],
        kind: Kind,
    ) -> fmt::Result {
        let tree = match kind {
            Kind::PostDominators => DominatorTree::post_dominators(&function.graph()),
            _ => DominatorTree::dominators(&function.graph(), 0),
        };
        let name = |region: usize| format!("b{}", function.regions()[region].number);
        for &region in tree.preorder() {
            self.node(name(region), &labels[region], "")?;
            let parent = tree.immediate_dominator(region);
            (self.edges).extend(parent.map(|it| format!("{} -> {}", name(it), name(region))));
        }
        Ok(())
    }

    fn calls(&mut self, binary: &Binary, root: Option<&BinaryFunction>) -> Result<()> {
        self.is_sideways = true;
        self.title = root.map_or("calls".into(), |it| format!("calls from {}", self.name(it)));
        let functions = binary.functions();
        let graph = WeighedCalls::new(binary, &Profile::read(binary, &[])?);
        let mut callees = vec![(BTreeSet::new(), BTreeSet::new()); functions.len()];
        for site in graph.sites() {
            (callees[site.from.function].0).insert((site.to, site.kind == CallKind::Callback));
        }
        for call in graph.unmarked_calls() {
            callees[call.from.function].1.insert(&*call.symbol);
        }
        let is_root = |&it: &usize| root.is_none_or(|root| root.id == functions[it].id);
        let mut pending = Vec::from_iter((0..functions.len()).rev().filter(is_root));
        let mut seen = BTreeSet::from_iter(pending.iter().copied());
        let mut unmarked = BTreeMap::new();
        while let Some(caller) = pending.pop() {
            let from = format!("f{}", functions[caller].id);
            self.node(&from, &[self.name(&functions[caller])], "")?;
            for &(callee, is_callback) in &callees[caller].0 {
                pending.extend(seen.insert(callee).then_some(callee));
                let style = if is_callback { " [style=dotted]" } else { "" };
                self.edges
                    .push(format!("{from} -> f{}{style}", functions[callee].id));
            }
            for &symbol in &callees[caller].1 {
                let next = unmarked.len();
                let number = *unmarked.entry(symbol).or_insert(next);
                if number == next {
                    let name = readable_name(symbol, self.has_full_names);
                    self.node(format_args!("u{number}"), &[name], ", style=dashed")?;
                }
                self.edges.push(format!("{from} -> u{number}"));
            }
        }
        Ok(())
    }
}

impl fmt::Display for Dot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = quoted(&self.title, "");
        writeln!(f, "digraph pimcc {{")?;
        writeln!(
            f,
            "  graph [label={title}, labelloc=t, fontname=monospace];"
        )?;
        if self.is_sideways {
            writeln!(f, "  graph [rankdir=LR];")?;
        }
        if self.edges.len() > MANY_EDGES {
            writeln!(
                f,
                "  graph [nslimit=0.5, nslimit1=0.5, mclimit=0.05, splines=line];"
            )?;
        }
        writeln!(
            f,
            "  node [shape=box, style=filled, fillcolor=white, fontname=monospace, fontsize=10];"
        )?;
        f.write_str(&self.nodes)?;
        self.edges
            .iter()
            .try_for_each(|edge| writeln!(f, "  {edge};"))?;
        writeln!(f, "}}")
    }
}

/// `text` as a string that Graphviz shows as it is, followed by the escape `end`.
fn quoted(text: &str, end: &str) -> String {
    let mut quoted = String::from('"');
    for (index, c) in printable(text).chars().enumerate().take(MAX_LINE + 1) {
        match c {
            _ if index == MAX_LINE => quoted.push('…'),
            '"' | '\\' => quoted.extend(['\\', c]),
            '&' => quoted.push_str("&amp;"),
            _ => quoted.push(c),
        }
    }
    quoted + end + "\""
}

fn lay_out(dot: String) -> Result<Vec<u8>> {
    let program = which::which("dot")
        .ok()
        .context("SVG needs Graphviz's dot on PATH: install graphviz, or ask for --format=dot")?;
    let _spinner = progress::spinner("Running dot");
    let command = duct::cmd!(program, "-Tsvg").stdin_bytes(dot);
    let output = Child::start(&command.stdout_capture().stderr_capture())
        .and_then(Child::finish)
        .context("cannot run dot")?;
    ensure!(
        output.status.success(),
        "dot failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
