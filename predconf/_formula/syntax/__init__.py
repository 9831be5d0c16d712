"""The text of a formula as trees and terms."""
