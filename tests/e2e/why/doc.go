// Package why blocks a service under the real daemons, asks `picket why`, and runs
// the command that it prints. A client on the network judges the result.
package why
