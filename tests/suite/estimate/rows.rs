//! Runs `pimtool estimate`, and reads its JSON.

use serde_json::Value;

use crate::support::Sandbox;

/// Builds by function, so that each function has one row.
pub const BUILD: &str = "pimcc -O2 --pim-marker=memory --pim-granularity=function";
pub const BUILD_WAYS: &str = "pimcc++ -O2 -fopenmp --pim-marker=memory --pim-granularity=function \
    $PROGRAMS/estimate/ways.cc -o ways";

#[derive(Debug)]
pub struct Rows(pub Vec<Value>);

impl Rows {
    #[track_caller]
    pub fn of(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::parse(&sandbox.sh(&format!("pimtool estimate --format json {arguments}")))
    }

    pub fn parse(json: &str) -> Self {
        Self(serde_json::from_str(json).unwrap())
    }

    pub fn named<'a>(&'a self, function: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |row| row["function"] == function)
    }

    /// A column of each row of `function`.
    #[track_caller]
    pub fn each(&self, function: &str, column: &str) -> Vec<u64> {
        let numbers = self
            .named(function)
            .map(|row| row[column].as_f64().unwrap() as u64);
        numbers.collect()
    }

    /// These columns of the one row of `function`.
    #[track_caller]
    pub fn get<const N: usize>(&self, function: &str, columns: [&str; N]) -> [u64; N] {
        columns.map(|column| match self.each(function, column)[..] {
            [only] => only,
            _ => panic!("{function} has not just one row in {self:#?}"),
        })
    }
}
