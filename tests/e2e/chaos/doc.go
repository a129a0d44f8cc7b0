// Package chaos does random faults to real daemons, and long stretches of
// trouble that must move nothing. The judges are outside Picket: a lock and a
// journal that all hosts share, each host's kernel, the BMCs and a client.
package chaos
