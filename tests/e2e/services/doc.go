// Package services tests each kind of resource, and the care that all kinds
// get, on whole clusters in the lab.
package services
