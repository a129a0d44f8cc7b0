// Package why does as Picket tells an operator to, under the real daemons: it runs
// the command that `picket why` prints and the examples in the help. It also runs
// them on files as people save them. A client on the network judges the result.
package why
