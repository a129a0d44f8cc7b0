// Package postgres tests the PostgreSQL resource under the real daemons, as
// clients and operators see it. The long tests need the build tag soak.
package postgres
