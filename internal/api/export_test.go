package api

// ServeTrusting lets a test stand in for another user.
var ServeTrusting = serve

const (
	MaxGuests = maxGuests
	MaxBody   = maxBody
)
