// Package packages tests the deb and rpm files, the systemd units, the install
// guide and the runbook, on Debian systems that boot in the lab. Its tests have
// the build tag interop, and need root.
package packages
