// Package e2e tests the real programs in the lab, against OpenIPMI's ipmi_sim.
// The judges are outside Picket: a client, each host's kernel, and the BMCs.
package e2e
