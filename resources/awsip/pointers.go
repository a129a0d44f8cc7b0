package awsip

import (
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/picket-ha/picket/internal/awsclient"
	"github.com/picket-ha/picket/internal/param"
)

// pointer is one thing in a VPC that sends an address's traffic to one network interface.
type pointer interface {
	fmt.Stringer
	// read reports whether it points at eni, and returns the call that makes it so.
	read(ctx context.Context, api *awsclient.Client, eni string) (here bool, _ move, _ error)
}

// move is tried once only, so that the lease is checked before every attempt.
type move func(context.Context) error

func once(o *ec2.Options) { o.Retryer = aws.NopRetryer{} }

func pointers(v param.Values) []pointer {
	address := v.String("address")
	switch v.String("mode") {
	case modePrivate:
		return []pointer{privateAddress(address)}
	case modeElastic:
		return []pointer{elasticAddress(address)}
	}
	var routes []pointer
	for _, table := range v.List("route_tables") {
		routes = append(routes, route{table: table, destination: address + "/32"})
	}
	return routes
}

// obstacle is a fault that the API has shown to be there, unlike a failure to ask it.
type obstacle struct{ error }

func missing(what any) error { return obstacle{fmt.Errorf("%v does not exist in this region", what)} }

type privateAddress string

func (p privateAddress) String() string { return "private address " + string(p) }

func (p privateAddress) read(ctx context.Context, api *awsclient.Client, eni string) (bool, move, error) {
	own, err := describeInterface(ctx, api, eni)
	if err != nil {
		return false, nil, err
	}
	here := slices.ContainsFunc(own.PrivateIpAddresses, func(a types.NetworkInterfacePrivateIpAddress) bool {
		return aws.ToString(a.PrivateIpAddress) == string(p)
	})
	return here, func(ctx context.Context) error {
		_, err := api.AssignPrivateIpAddresses(ctx, &ec2.AssignPrivateIpAddressesInput{
			NetworkInterfaceId: &eni, PrivateIpAddresses: []string{string(p)}, AllowReassignment: aws.Bool(true)}, once)
		return err
	}, nil
}

type elasticAddress string

func (e elasticAddress) String() string { return "Elastic IP " + string(e) }

func (e elasticAddress) read(ctx context.Context, api *awsclient.Client, eni string) (bool, move, error) {
	out, err := api.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{PublicIps: []string{string(e)}})
	if err != nil {
		return false, nil, err
	}
	if len(out.Addresses) != 1 {
		return false, nil, missing(e)
	}
	address := out.Addresses[0]
	return aws.ToString(address.NetworkInterfaceId) == eni, func(ctx context.Context) error {
		_, err := api.AssociateAddress(ctx, &ec2.AssociateAddressInput{
			AllocationId: address.AllocationId, NetworkInterfaceId: &eni, AllowReassociation: aws.Bool(true)}, once)
		return err
	}, nil
}

type route struct{ table, destination string }

func (r route) String() string { return "route to " + r.destination + " in " + r.table }

func (r route) read(ctx context.Context, api *awsclient.Client, eni string) (bool, move, error) {
	out, err := api.DescribeRouteTables(ctx, &ec2.DescribeRouteTablesInput{RouteTableIds: []string{r.table}})
	if err != nil {
		return false, nil, err
	}
	if len(out.RouteTables) != 1 {
		return false, nil, missing(r.table)
	}
	for _, entry := range out.RouteTables[0].Routes {
		if aws.ToString(entry.DestinationCidrBlock) != r.destination {
			continue
		}
		return aws.ToString(entry.NetworkInterfaceId) == eni, func(ctx context.Context) error {
			_, err := api.ReplaceRoute(ctx, &ec2.ReplaceRouteInput{
				RouteTableId: &r.table, DestinationCidrBlock: &r.destination, NetworkInterfaceId: &eni}, once)
			return err
		}, nil
	}
	return false, func(ctx context.Context) error {
		_, err := api.CreateRoute(ctx, &ec2.CreateRouteInput{
			RouteTableId: &r.table, DestinationCidrBlock: &r.destination, NetworkInterfaceId: &eni}, once)
		return err
	}, nil
}

// checkRoutable refuses an interface that would drop what a route sends it.
func checkRoutable(ctx context.Context, api *awsclient.Client, eni string) error {
	own, err := describeInterface(ctx, api, eni)
	if err == nil && aws.ToBool(own.SourceDestCheck) {
		return obstacle{fmt.Errorf("%[1]s would drop the routed traffic; run: aws ec2 modify-network-interface-attribute --network-interface-id %[1]s --no-source-dest-check", eni)}
	}
	return err
}

func describeInterface(ctx context.Context, api *awsclient.Client, eni string) (types.NetworkInterface, error) {
	out, err := api.DescribeNetworkInterfaces(ctx, &ec2.DescribeNetworkInterfacesInput{NetworkInterfaceIds: []string{eni}})
	if err != nil {
		return types.NetworkInterface{}, err
	}
	if len(out.NetworkInterfaces) != 1 {
		return types.NetworkInterface{}, missing(eni)
	}
	return out.NetworkInterfaces[0], nil
}
