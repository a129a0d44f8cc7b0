// Package walkthrough follows docs/postgres-walkthrough.md on Debian systems that
// boot in the lab. Its test has the build tag interop, and needs root.
package walkthrough
