package api

import (
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/picket-ha/picket/internal/config"
	"github.com/picket-ha/picket/internal/plan"
	"github.com/picket-ha/picket/quorum/ledger"
)

// Snapshot is a View that can be sent or saved as JSON. It holds the configuration.
type Snapshot struct {
	Ledger []byte `json:"ledger"`
	// The planner trusts the ledger, so damage must not reach it. Earlier releases wrote none.
	Checksum uint32 `json:"crc32,omitempty"`
	Usable   bool   `json:"usable"` // the view had a Model
	Rest     View   `json:"view"`   // without what follows from Ledger
}

// SnapshotOf packs a view.
func SnapshotOf(v *View) Snapshot {
	s := Snapshot{Rest: *v, Usable: v.Model != nil}
	s.Rest.State, s.Rest.Model, s.Rest.Plan = nil, nil, nil
	if v.State != nil {
		s.Ledger = v.State.Encode()
		s.Checksum = crc32.ChecksumIEEE(s.Ledger)
	}
	return s
}

// View unpacks the snapshot, and plans anew. An earlier view, if not nil, may
// spare it reading the configuration again.
func (s Snapshot) View(c config.Catalog, earlier *View) (*View, error) {
	v := s.Rest
	v.State, v.Model, v.Plan = nil, nil, nil
	if s.Ledger == nil {
		return &v, nil
	}
	if s.Checksum != 0 && s.Checksum != crc32.ChecksumIEEE(s.Ledger) {
		return nil, errors.New("the state is damaged; save or copy it again")
	}
	var err error
	if v.State, err = ledger.Decode(s.Ledger); err != nil {
		return nil, err
	}
	if !s.Usable {
		return &v, nil
	}
	if earlier != nil && earlier.Model != nil && earlier.Model.Config.Text == v.State.Config.Document {
		v.Model = earlier.Model
	} else {
		parsed, err := config.Parse("the configuration in force", []byte(v.State.Config.Document), c)
		if err != nil {
			return nil, fmt.Errorf("%w\nUse the picket command of the daemon's version, %s", err, v.Version)
		}
		v.Model = plan.NewModel(parsed)
	}
	v.Plan = plan.Next(v.Model, v.State)
	return &v, nil
}
