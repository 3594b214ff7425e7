"""Logistic regression of status on everything but the SNP under test."""
