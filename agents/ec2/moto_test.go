//go:build interop

package ec2

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/agents"
	"github.com/picket-ha/picket/agents/agenttest"
	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/agents/internal/expect"
)

func TestInteropMoto(t *testing.T) {
	moto := ec2test.StartMoto(t)
	id, _ := moto.Launch(t, "a")
	bystander, _ := moto.Launch(t, "b")
	device := configure(t, moto.URL, settings{"port": id, "filter": "tag:Name=a"})
	wantState := func(id string, want types.InstanceStateName) {
		t.Helper()
		out, err := moto.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
		if err != nil {
			t.Fatal(err)
		}
		if got := out.Reservations[0].Instances[0].State.Name; got != want {
			t.Fatalf("%s is %s, want %s", id, got, want)
		}
	}

	if health := agents.Check(t.Context(), device, agents.Identity{InstanceID: id}); health != (agents.Health{Power: agents.On}) {
		t.Fatalf("the check found %+v", health)
	}
	if health := agents.Check(t.Context(), device, agents.Identity{InstanceID: bystander}); !health.Mismatch {
		t.Fatalf("another node's instance passed: %+v", health)
	}
	wantState(id, "running")

	expect.Fence(t, device, "")
	wantState(id, "stopped")
	wantState(bystander, "running")
	expect.Fence(t, device, "")
	if got, want := expect.List(t, device), []agents.Outlet{{ID: id, Alias: "a", Power: agents.Off}}; !slices.Equal(got, want) {
		t.Errorf("the list is %v, want %v", got, want)
	}

	fencer := agents.NewFencer(agenttest.Target(device))
	defer fencer.Close()
	if _, err := fencer.PowerOn(t.Context(), agenttest.Allow); err != nil {
		t.Fatal(err)
	}
	wantState(id, "running")

	if _, err := moto.ModifyInstanceAttribute(t.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &id, DisableApiStop: &types.AttributeBooleanValue{Value: aws.Bool(true)}}); err != nil {
		t.Fatal(err)
	}
	expect.Check(t, device, "stop protection")
	expect.Fence(t, device, "OperationNotPermitted")
	wantState(id, "running")
}
