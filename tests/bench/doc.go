// Package bench measures Picket beside Pacemaker, keepalived and Patroni, in
// the same lab and from outside, and fails when a target is missed. Its tests
// need the build tag bench, root and a quiet machine. docs/benchmarks.md gives
// the method and the flags.
//
// A contender sets up something to measure, a fault is done to it, a job repeats
// that trial, and a figure summarises the runs. The rows of the final table
// compare figures by name.
package bench
