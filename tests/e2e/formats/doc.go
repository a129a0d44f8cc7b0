// Package formats tests that state written by earlier releases still opens.
// testdata/N holds the disks of a lab cluster that wrote state format N, and what
// that cluster said of itself. Its key protects nothing.
//
// When store.Format goes up, add the new directory, and leave the others alone:
//
//	go test ./tests/e2e/formats -record
package formats
