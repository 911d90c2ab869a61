mod addresses;
mod command;
mod counts;
mod programs;
mod rows;
