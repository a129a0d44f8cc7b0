// Package operate changes and repairs live clusters with the picket command, as
// an operator would, while a client watches.
package operate
