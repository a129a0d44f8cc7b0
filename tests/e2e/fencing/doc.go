// Package fencing tests whole clusters against every kind of fence device. It
// judges by the devices' own records, the hosts' addresses and a client.
package fencing
