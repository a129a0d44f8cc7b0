//go:build soak

package postgres

import "testing"

func TestSoakRandomFaultsLoseNoAcknowledgedRow(t *testing.T) { randomFaults(t, 100) }
