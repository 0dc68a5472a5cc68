apiVersion: v2
name: storefront
description: A web server and its Service
version: 0.1.0
