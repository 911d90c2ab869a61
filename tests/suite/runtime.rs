//! The support code in users' programs.

mod balance;
mod counting;
mod linking;
mod released;
