"""The ledger of live trials."""

from sparsebandit.campaign.campaign import Campaign

__all__ = ["Campaign"]
