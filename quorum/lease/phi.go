package lease

import (
	"math"
	"time"
)

// jitter is a phi-accrual failure detector (Hayashibara et al., 2004) over how
// late a peer's heartbeats arrive. Lateness is modelled as a normal distribution
// with a moving mean and variance.
type jitter struct {
	mean, variance float64
}

const (
	jitterWeight = 1.0 / 32
	// phiThreshold is the suspicion at which a peer may be accused: a heartbeat is
	// this late by chance once in 10^phiThreshold.
	phiThreshold = 8
)

// deviations is how far above the mean suspicion reaches phiThreshold.
var deviations = math.Sqrt2 * math.Erfcinv(2*math.Pow(10, -phiThreshold))

func (j *jitter) add(late time.Duration) {
	d := float64(max(late, 0)) - j.mean
	j.mean += jitterWeight * d
	j.variance = (1 - jitterWeight) * (j.variance + jitterWeight*d*d)
}

// allowance is the lateness at which suspicion reaches phiThreshold.
func (j *jitter) allowance() time.Duration {
	return time.Duration(j.mean + deviations*math.Sqrt(j.variance))
}
