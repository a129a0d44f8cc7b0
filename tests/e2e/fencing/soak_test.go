//go:build soak

package fencing

import (
	"testing"
	"time"
)

func TestSoakNetworkFrozenForNinetySeconds(t *testing.T) { freezeNetwork(t, 90*time.Second) }

func TestSoakTenBootsBehindAPartition(t *testing.T) { bootBehindPartition(t, 10) }
