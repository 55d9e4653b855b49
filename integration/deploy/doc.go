// Package deploy follows docs/deployment.md on real servers: TLS, ACL users,
// managed endpoints, unfit servers and each procedure.
package deploy
