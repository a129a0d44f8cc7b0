// Package bench measures Picket in the lab, and fails when a target is missed.
// Its tests need the build tag bench and a quiet machine:
//
//	make bench
//	make bench TESTFLAGS='-run Outage -runs 20 -tolerance 500ms -target 600ms'
//
// A contender sets up something to measure, a fault is done to it, and a
// figure summarises the runs. Each of the three can be added to on its own.
package bench
