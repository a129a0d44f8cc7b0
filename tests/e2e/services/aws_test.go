//go:build interop

package services

import (
	"fmt"
	"net/http/httputil"
	"net/url"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/agents/ec2/ec2test"
	"github.com/picket-ha/picket/internal/lab"
	"github.com/picket-ha/picket/internal/lab/cluster"
)

func TestInteropThreeAWSAddressesMoveAfterTheFence(t *testing.T) {
	const private, routed = "10.0.1.100", "192.168.0.100"
	r := newRig(t, lab.Options{}, threeNodes)
	moto, ctx := ec2test.StartMoto(t), t.Context()
	target, err := url.Parse(moto.URL)
	r.Must(err)
	endpoint := r.serve(r.Client, 5000, httputil.NewSingleHostReverseProxy(target))

	enis := map[*cluster.Node]string{}
	for _, n := range []*cluster.Node{r.A, r.B} {
		_, enis[n] = moto.Launch(t, n.Name)
		_, err := moto.ModifyNetworkInterfaceAttribute(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: aws.String(enis[n]), SourceDestCheck: &types.AttributeBooleanValue{Value: aws.Bool(false)}})
		r.Must(err)
	}
	elastic, err := moto.AllocateAddress(ctx, &ec2.AllocateAddressInput{Domain: types.DomainTypeVpc})
	r.Must(err)
	created, err := moto.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{VpcId: &moto.VPC})
	r.Must(err)
	table := *created.RouteTable.RouteTableId
	resource := func(mode, address string) string {
		return fmt.Sprintf(`[[service.web.resource]]
kind = "aws-ip"
mode = %q
address = %q
region = %q
endpoint = "http://%v"
interfaces = { a = %q, b = %q }
`, mode, address, ec2test.Region, endpoint, enis[r.A], enis[r.B])
	}
	r.Services = "[service.web]\nnodes = [\"a\", \"b\"]\nprefer = [\"a\"]\n" + resource("private", private) +
		resource("elastic", *elastic.PublicIp) + resource("route", routed) + fmt.Sprintf("route_tables = [%q]\n", table)
	r.startWith(cluster.Daemon, ec2test.Environment...)

	// moto leaves a private address on its former interface too, so only its arrival can be seen.
	expectModes := func(n *cluster.Node, want ...string) {
		t.Helper()
		var got []string
		interfaces, err := moto.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{enis[n]}})
		r.Must(err)
		if slices.ContainsFunc(interfaces.NetworkInterfaces[0].PrivateIpAddresses, func(a types.NetworkInterfacePrivateIpAddress) bool {
			return aws.ToString(a.PrivateIpAddress) == private
		}) {
			got = append(got, "private")
		}
		addresses, err := moto.DescribeAddresses(ctx, nil)
		r.Must(err)
		if aws.ToString(addresses.Addresses[0].NetworkInterfaceId) == enis[n] {
			got = append(got, "elastic")
		}
		tables, err := moto.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{RouteTableIds: []string{table}})
		r.Must(err)
		if slices.ContainsFunc(tables.RouteTables[0].Routes, func(route types.Route) bool {
			return aws.ToString(route.DestinationCidrBlock) == routed+"/32" && aws.ToString(route.NetworkInterfaceId) == enis[n]
		}) {
			got = append(got, "route")
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", n.Name, got, want)
		}
	}
	expectModes(r.A, "private", "elastic", "route")

	for _, n := range r.Nodes[1:] {
		r.Lab.Isolate(n.Host, lab.Management)
	}
	r.A.Freeze()
	r.AwaitEvent(r.B, "fence-failed", "a", "")
	expectModes(r.B)

	r.Lab.Heal()
	r.awaitRunning("web", r.B)
	expectModes(r.B, "private", "elastic", "route")
}
