"""What the page, the plots, the terminal views and the monitors share. All are plain clients."""
