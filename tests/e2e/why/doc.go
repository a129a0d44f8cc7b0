// Package why blocks a service under the real daemons, asks `picket why`, and runs
// the command that it prints. It also runs them on files as people save them. A
// client on the network judges the result.
package why
