//go:build interop

package fencing

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestInteropFailoverThroughMoto(t *testing.T) {
	r := newRig(t, cluster.Options{})
	moto := ec2test.StartMoto(t)
	id, _ := moto.Launch(t, "a")
	r.Must(r.A.SetIdentity("", id))
	target, err := url.Parse(moto.URL)
	r.Must(err)

	// moto runs no machines, so the host's power follows the state that it reports.
	power, proxy := cordOf(r.A.Host), httputil.NewSingleHostReverseProxy(target)
	var following sync.Mutex
	proxy.ModifyResponse = func(response *http.Response) error {
		following.Lock()
		defer following.Unlock()
		out, err := moto.DescribeInstances(response.Request.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
		if err != nil {
			return err
		}
		if out.Reservations[0].Instances[0].State.Name == types.InstanceStateNameStopped {
			power.switchByHand(agents.Off)
		} else {
			power.switchByHand(agents.On)
		}
		return nil
	}
	endpoint := ec2test.Serve(r.listen(80), proxy)
	t.Cleanup(endpoint.Close)
	r.A.Fence = entry("ec2", "plug", id, "region", ec2test.Region, "endpoint", endpoint.URL)
	r.start()

	r.Lab.Isolate(r.A.Host)
	moved := r.expectTakeoverAfter(power)
	r.expectRecovery()
	r.ExpectSteadySince(moved)
}
