"""What each call was told, kept on disk so that it can be searched, reviewed and learnt from."""
