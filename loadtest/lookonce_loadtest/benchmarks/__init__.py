"""Measurements that start their own servers, and print tables for the docs."""
