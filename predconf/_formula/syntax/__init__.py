"""This package parses the text of a formula into trees and terms."""
