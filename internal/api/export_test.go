package api

import "github.com/picket-ha/picket/quorum/ledger"

// ServeTrusting lets a test stand in for another user.
var ServeTrusting = serve

const (
	MaxGuests = maxGuests
	MaxBody   = maxBody
)

var ReadOrder = readOrder

func ReadConfiguration(b Backend, body []byte) (ledger.Order, uint64, error) {
	return (&server{backend: b}).readConfiguration(body)
}
