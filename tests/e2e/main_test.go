package e2e

import (
	"testing"

	"github.com/picket-ha/picket/internal/lab/cluster/clustertest"
	"github.com/picket-ha/picket/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

type (
	rig   = clustertest.Rig
	setup = clustertest.Setup
)
